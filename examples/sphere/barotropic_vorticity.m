% Two-dimensional flow on a rotating planet. Eddies merge, and Rossby waves draw them out into bands.
%
%   zeta_t = -(psi_theta q_phi - psi_phi q_theta) / sin(theta)
%
% The vorticity is zeta = lap(psi), and q = zeta + 2 Omega cos(theta) adds the planet's. A step is
% classical Runge-Kutta, followed by a hyperviscosity that acts on the highest degrees alone.
% The flow must not cross much more than a cell in a step, so halve dt when doubling lmax.

%#param Omega = 6.283185307179586 [0, 25] Rate of rotation: by default, one turn in unit time
%#param nu = 20 [0, 100] Rate at which the degree lmax decays
%#param strength = 8 [1, 16] Root mean square of the vorticity at the start
%#param eddies = 12 [4, 30] Degree of the eddies at the start
%#param dt = 0.01 [0.001, 0.02] Time step
%#preset earth: Omega = 6.283185307179586
%#preset at rest: Omega = 0
%#preset fast: Omega = 20
%#fields zeta psi
%#degree 2

function [Z, zeta, psi] = init(noise, lam, filt, strength, eddies)
  band = filt .* (lam > 0) .* exp(-(sqrt(lam) - eddies).^2 / 18);
  Z = band .* analys(noise);
  Z = strength / sqrt(area_mean(synth(Z).^2)) * Z;
  [zeta, psi] = synth(Z, streamfunction(Z, lam));
end

function [Z, zeta, psi] = step(Z, lam, filt, theta, lmax, Omega, nu, dt)
  [zeta, psi] = synth(Z, streamfunction(Z, lam));
  % Derivatives are exact only below the highest degrees, which filt keeps empty.
  rate = @(X) filt .* advection(X, lam, sin(theta), Omega);
  K1 = rate(Z);
  K2 = rate(Z + dt / 2 * K1);
  K3 = rate(Z + dt / 2 * K2);
  K4 = rate(Z + dt * K3);
  Z = (Z + dt / 6 * (K1 + 2 * K2 + 2 * K3 + K4)) ./ (1 + dt * nu * (lam / (lmax * (lmax + 1))).^4);
end

function Psi = streamfunction(Z, lam)
  Psi = Z .* (-(lam > 0) ./ max(lam, 1));
end

function K = advection(Z, lam, sine, Omega)
  Psi = streamfunction(Z, lam);
  q_theta = dtheta(Z) - 2 * Omega * sine;
  K = analys((dphi(Psi) .* q_theta - dtheta(Psi) .* dphi(Z)) ./ sine);
end
