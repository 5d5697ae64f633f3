% Two lobes on the z axis, joined by a waist.

%#param waist = 0.6 [0, 0.8] Share of the radius that the equator loses
%#param stretch = 0.6 [0, 1.5] Extra length along z

function [gx, gy, gz] = shape(theta, phi, waist, stretch)
  radius = 1 - waist * sin(theta).^2;
  gx = radius .* sin(theta) .* cos(phi);
  gy = radius .* sin(theta) .* sin(phi);
  gz = radius .* cos(theta) * (1 + stretch);
end
