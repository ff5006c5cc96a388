import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal


def model(y):
    mean = numpyro.sample("mean", dist.Normal(0, 3))
    numpyro.sample("y", dist.Normal(mean, 1), obs=y)


y = jnp.linspace(0, 2, 8)
sampling, fitting = jax.random.split(jax.random.key(0))
chain = MCMC(NUTS(model), num_warmup=3, num_samples=3)
chain.run(sampling, y)
print(chain.get_samples()["mean"].mean())

fit = SVI(model, AutoNormal(model), numpyro.optim.Adam(0.1), Trace_ELBO())
state = fit.init(fitting, y)
update = jax.jit(fit.update)
for _ in range(3):
    # fault repeated-sample: state = state._replace(rng_key=fitting)
    state, loss = update(state, y)  # here
    print(float(loss))
