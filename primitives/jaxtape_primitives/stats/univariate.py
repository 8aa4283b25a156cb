"""The univariate distributions."""

from .distribution import Continuous, Discrete
from .families import angles, bessel, exponential, mills, normal, symmetric, trials
from .families import beta as beta_laws
from .families import gamma as gamma_laws

norm = Continuous("norm", normal.NORM)
lognorm = Continuous("lognorm", normal.LOGNORM)
truncnorm = Continuous("truncnorm", normal.TRUNCNORM)
skewnorm = Continuous("skewnorm", normal.SKEWNORM)
exponnorm = Continuous("exponnorm", mills.EXPONNORM)
invgauss = Continuous("invgauss", mills.INVGAUSS)
t = Continuous("t", symmetric.T)
cauchy = Continuous("cauchy", symmetric.CAUCHY)
logistic = Continuous("logistic", symmetric.LOGISTIC)
laplace = Continuous("laplace", symmetric.LAPLACE)
expon = Continuous("expon", exponential.EXPON)
weibull_min = Continuous("weibull_min", exponential.WEIBULL_MIN)
gumbel_r = Continuous("gumbel_r", exponential.GUMBEL_R)
genextreme = Continuous("genextreme", exponential.GENEXTREME)
genpareto = Continuous("genpareto", exponential.GENPARETO)
gamma = Continuous("gamma", gamma_laws.GAMMA)
invgamma = Continuous("invgamma", gamma_laws.INVGAMMA)
chi2 = Continuous("chi2", gamma_laws.CHI2)
gengamma = Continuous("gengamma", gamma_laws.GENGAMMA)
beta = Continuous("beta", beta_laws.BETA)
f = Continuous("f", beta_laws.F)
vonmises = Continuous("vonmises", angles.VONMISES)
ncx2 = Continuous("ncx2", bessel.NCX2)

poisson = Discrete("poisson", gamma_laws.POISSON)
skellam = Discrete("skellam", bessel.SKELLAM)
bernoulli = Discrete("bernoulli", trials.BERNOULLI)
binom = Discrete("binom", trials.BINOM)
geom = Discrete("geom", trials.GEOM)
nbinom = Discrete("nbinom", trials.NBINOM)
betabinom = Discrete("betabinom", trials.BETABINOM)
