% A potato, whose radius wanders smoothly between 1 - amp and 1 + amp.

%#param amp = 0.5 [0, 0.7] Largest change of the radius
%#param scale = 1 [0.6, 3] Wavelength of the lumps
%#param seed = 1 [0, 1000] Each whole number gives another shape

function [gx, gy, gz] = shape(theta, phi, amp, scale, seed)
  rng(round(seed));
  lumps = randnfunsphere(scale, theta, phi);
  height = (lumps - min(lumps)) / (max(lumps) - min(lumps));
  radius = 1 - amp + 2 * amp * height;
  gx = radius .* sin(theta) .* cos(phi);
  gy = radius .* sin(theta) .* sin(phi);
  gz = radius .* cos(theta);
end
