% Schnakenberg's reaction, in which a uniform mixture breaks up into spots.
%
%   u_t = D1 lap(u) + a - u + u^2 v
%   v_t = D2 lap(v) + b - u^2 v
%
% Each step reacts on the grid, and then diffuses implicitly in the spectrum, where lap is -lam.

%#param a = 0.1 [0, 0.5] Supply of u
%#param b = 0.9 [0.2, 2] Supply of v
%#param D1 = 4e-4 [5e-5, 4e-3] Diffusivity of u
%#param D2 = 8e-3 [1e-3, 8e-2] Diffusivity of v
%#param dt = 0.05 [0.001, 0.2] Time step
%#preset spots: D1 = 4e-4, D2 = 8e-3
%#preset coarse: D1 = 1e-3, D2 = 2e-2
%#preset fine: D1 = 1.6e-4, D2 = 3.2e-3

function [U, V, u, v] = init(noise, a, b)
  u = a + b + noise;
  v = b / (a + b)^2 * ones(size(noise));
  [U, V] = analys(u, v);
  [u, v] = synth(U, V);
end

function [U, V, u, v] = step(U, V, lam, a, b, D1, D2, dt)
  [u, v] = synth(U, V);
  converted = u.^2 .* v;
  U = (U + dt * analys(a - u + converted)) ./ (1 + dt * D1 * lam);
  V = (V + dt * analys(b - converted)) ./ (1 + dt * D2 * lam);
end
