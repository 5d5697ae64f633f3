% The Allen-Cahn equation. Noise separates into regions of +1 and -1, whose borders then shorten.
%
%   u_t = eps2 lap(u) + u - u^3

%#param eps2 = 1e-3 [3e-4, 2e-2] Diffusivity: an interface is about sqrt(eps2) wide
%#param dt = 0.02 [0.001, 0.3] Time step
%#preset sharp: eps2 = 1e-3
%#preset soft: eps2 = 5e-3

function [U, u] = init(noise)
  U = analys(noise);
  u = synth(U);
end

function [U, u] = step(U, lam, eps2, dt)
  u = synth(U);
  U = (U + dt * analys(u .* (1 - u.^2))) ./ (1 + dt * eps2 * lam);
end
