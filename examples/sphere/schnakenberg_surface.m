% Schnakenberg's spots on a closed surface, such as shapes/peanut.m.
%
%   u_t = D1 lap(u) + a - u + u^2 v
%   v_t = D2 lap(v) + b - u^2 v

%#param a = 0.1 [0, 0.5] Supply of u
%#param b = 0.9 [0.2, 2] Supply of v
%#param D1 = 4e-4 [5e-5, 4e-3] Diffusivity of u
%#param D2 = 8e-3 [1e-3, 8e-2] Diffusivity of v
%#param dt = 0.05 [0.001, 0.2] Time step
%#constant niter = 8 [0, 32] Iterations that correct the implicit solve for the shape
%#constant lam3 = 0.5 [0.2, 2] Wavelength of the disturbance at the start
%#preset spots: D1 = 4e-4, D2 = 8e-3
%#preset coarse: D1 = 1e-3, D2 = 2e-2
%#preset fine: D1 = 1.6e-4, D2 = 3.2e-3

function [U, V, u, v] = init(gx, gy, gz, lam3, a, b)
  u = a + b + 0.01 * randnfun3(lam3, gx, gy, gz);
  v = b / (a + b)^2 * ones(size(u));
  [U, V] = analys(u, v);
  [u, v] = synth(U, V);
end

function [U, V, u, v] = step(U, V, lam, filt, dp1, p2, dq2, r, jinv, jhat, a, b, D1, D2, dt, niter)
  lap = @(X) laplacian(X, lam, filt, dp1, p2, dq2, r, jinv);
  [u, v] = synth(U, V);
  converted = u.^2 .* v;
  U = diffuse(U + dt * analys(a - u + converted), dt * D1, lap, lam / jhat, filt, niter);
  V = diffuse(V + dt * analys(b - converted), dt * D2, lap, lam / jhat, filt, niter);
end

% Solves X - h * lap(X) = B by Richardson's iteration. Its guess for -lap(X) is stiffness .* X, which
% is easy to invert, and each round moves that guess's error to the right-hand side.
function X = diffuse(B, h, lap, stiffness, filt, niter)
  damping = 1 + h * stiffness;
  X = B ./ damping;
  for iteration = 1:niter
    misfit = filt .* (lap(filt .* X) + stiffness .* X);
    X = (B + h * misfit) ./ damping;
  end
end

% The surface's Laplacian, as the divergence of a flux. The factor r is large at the poles and would
% magnify rounding errors, so the round sphere's part of the flux goes through lam instead.
function L = laplacian(X, lam, filt, dp1, p2, dq2, r, jinv)
  southward = synth(dthetac(X));
  eastward = dphi(X);
  flux_south = analys(dp1 .* southward + p2 .* eastward);
  flux_east = p2 .* southward + dq2 .* eastward;
  outflow = synth(dthetac(filt .* flux_south)) + dphig(flux_east);
  L = analys(r .* outflow - jinv .* synth(lam .* X));
end
