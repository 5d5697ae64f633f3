% The Swift-Hohenberg equation: rolls of one width, as in a fluid that is heated from below.
%
%   u_t = r u + g u^2 - u^3 - (1 + lap / k2)^2 u
%
% The last term is implicit. It spares the degree l with l (l + 1) = k2.

%#param r = 0.3 [0, 1] Growth rate
%#param g = 0 [-1.5, 1.5] Asymmetry, which turns rolls into hexagons
%#param k2 = 420 [20, 1200] Square of the favoured wavenumber
%#param dt = 0.1 [0.01, 0.5] Time step
%#preset rolls: r = 0.3, g = 0
%#preset hexagons: r = 0.1, g = 1

function [U, u] = init(noise)
  U = analys(noise);
  u = synth(U);
end

function [U, u] = step(U, lam, r, g, k2, dt)
  u = synth(U);
  U = (U + dt * analys(u .* (r + g * u - u.^2))) ./ (1 + dt * (1 - lam / k2).^2);
end
