% A ring of bumps, which fade towards the poles.

%#param amp = 0.3 [0, 0.5] Height of the bumps
%#param nlobe = 5 [1, 10] Number of bumps, rounded so that the surface closes
%#param pear = 0.15 [-0.3, 0.3] How much larger the north is than the south

function [gx, gy, gz] = shape(theta, phi, amp, nlobe, pear)
  bumps = cos(round(nlobe) * phi) .* sin(theta).^4;
  radius = 1 + pear * cos(theta) + amp * bumps;
  gx = radius .* sin(theta) .* cos(phi);
  gy = radius .* sin(theta) .* sin(phi);
  gz = radius .* cos(theta);
end
