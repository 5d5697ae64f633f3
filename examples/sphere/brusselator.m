% The Brusselator, which makes stripes just above its threshold and spots beyond that.
%
%   u_t = D1 lap(u) + A - (B + 1) u + u^2 v
%   v_t = D2 lap(v) + B u - u^2 v

%#param A = 3 [1, 5] Supply of u
%#param B = 9 [2, 14] Rate at which u turns into v
%#param D1 = 3.33e-3 [5e-4, 1e-2] Diffusivity of u
%#param D2 = 1.67e-2 [2e-3, 8e-2] Diffusivity of v
%#param dt = 0.02 [0.001, 0.05] Time step
%#preset spots: A = 3, B = 9
%#preset stripes: A = 3, B = 6

function [U, V, u, v] = init(noise, A, B)
  [U, V] = analys(A + noise, B / A * ones(size(noise)));
  [u, v] = synth(U, V);
end

function [U, V, u, v] = step(U, V, lam, A, B, D1, D2, dt)
  [u, v] = synth(U, V);
  converted = u.^2 .* v - B * u;
  U = (U + dt * analys(A - u + converted)) ./ (1 + dt * D1 * lam);
  V = (V - dt * analys(converted)) ./ (1 + dt * D2 * lam);
end
