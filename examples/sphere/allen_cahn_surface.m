% The Allen-Cahn equation on a closed surface. On shapes/peanut.m, a border can come to rest at the waist.
%
%   u_t = eps2 lap(u) + u - u^3

%#param eps2 = 1e-3 [3e-4, 2e-2] Diffusivity: an interface is about sqrt(eps2) wide
%#param dt = 0.02 [0.001, 0.3] Time step
%#constant niter = 8 [0, 32] Iterations that correct the implicit solve for the shape
%#constant lam3 = 0.5 [0.2, 2] Wavelength of the disturbance at the start
%#preset sharp: eps2 = 1e-3
%#preset soft: eps2 = 5e-3

function [U, u] = init(gx, gy, gz, lam3)
  U = analys(0.01 * randnfun3(lam3, gx, gy, gz));
  u = synth(U);
end

function [U, u] = step(U, lam, filt, dp1, p2, dq2, r, jinv, jhat, eps2, dt, niter)
  lap = @(X) laplacian(X, lam, filt, dp1, p2, dq2, r, jinv);
  u = synth(U);
  U = diffuse(U + dt * analys(u .* (1 - u.^2)), dt * eps2, lap, lam / jhat, filt, niter);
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
