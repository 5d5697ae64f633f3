% The Cahn-Hilliard equation. A mixture separates into two phases, and keeps the amount of each.
%
%   u_t = lap(u^3 - u - eps2 lap(u))
%
% A term 2 lap(u) is added implicitly and taken away explicitly, which keeps long steps stable.

%#param eps2 = 2.5e-3 [1e-3, 2e-2] An interface is about sqrt(eps2) wide
%#param mixture = 0 [-0.5, 0.5] Mean of u at the start
%#param dt = 1e-3 [1e-4, 1e-2] Time step
%#preset even: mixture = 0
%#preset droplets: mixture = -0.35

function [U, u] = init(noise, mixture)
  U = analys(mixture + noise);
  u = synth(U);
end

function [U, u] = step(U, lam, eps2, dt)
  u = synth(U);
  U = (U - dt * lam .* analys(u.^3 - 3 * u)) ./ (1 + dt * lam .* (2 + eps2 * lam));
end
