% An ellipsoid.

%#param ax = 1.5 [0.3, 2.5] Half of the length along x
%#param ay = 1 [0.3, 2.5] Half of the length along y
%#param az = 0.6 [0.3, 2.5] Half of the length along z

function [gx, gy, gz] = shape(theta, phi, ax, ay, az)
  gx = ax * sin(theta) .* cos(phi);
  gy = ay * sin(theta) .* sin(phi);
  gz = az * cos(theta);
end
