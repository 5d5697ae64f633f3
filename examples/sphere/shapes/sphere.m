% A ball of radius 1. theta runs from the north pole to the south pole, and phi eastwards.

function [gx, gy, gz] = shape(theta, phi)
  gx = sin(theta) .* cos(phi);
  gy = sin(theta) .* sin(phi);
  gz = cos(theta);
end
