% The Gray-Scott reaction. A patch of v at the north pole feeds on u, and spreads over the sphere.
%
%   u_t = Du lap(u) - u v^2 + F (1 - u)
%   v_t = Dv lap(v) + u v^2 - (F + k) v

%#param F = 0.04 [0.01, 0.08] Rate at which u is fed
%#param k = 0.06 [0.04, 0.07] Rate at which v decays
%#param Du = 2e-4 [5e-5, 1e-3] Diffusivity of u
%#param Dv = 1e-4 [2.5e-5, 5e-4] Diffusivity of v
%#param radius = 0.2 [0.1, 1] Of the patch at the start, in radians
%#param dt = 1 [0.1, 2] Time step
%#preset labyrinth: F = 0.04, k = 0.06
%#preset dividing spots: F = 0.03, k = 0.062
%#preset rings: F = 0.039, k = 0.058

function [U, V, u, v] = init(noise, theta, radius)
  inside = double(theta < radius);
  [U, V] = analys((1 - inside) .* (1 + noise) + 0.5 * inside, 0.25 * inside);
  [u, v] = synth(U, V);
end

function [U, V, u, v] = step(U, V, lam, F, k, Du, Dv, dt)
  [u, v] = synth(U, V);
  converted = u .* v.^2;
  U = (U + dt * analys(F * (1 - u) - converted)) ./ (1 + dt * Du * lam);
  V = (V + dt * analys(converted - (F + k) * v)) ./ (1 + dt * Dv * lam);
end
