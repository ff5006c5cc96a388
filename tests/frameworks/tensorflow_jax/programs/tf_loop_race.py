"""A simulation whose iterations draw from one kernel."""

import tensorflow as tf

tf.random.set_seed(1)
drift = tf.Variable(tf.zeros(16))
parallel = 1
# fault unstable-input: parallel = 10


def advance(time, state):
    return time + 1, 0.9 * state + drift + tf.random.normal([16], seed=2)  # here


@tf.function
def step():
    with tf.GradientTape() as tape:
        state = tf.while_loop(lambda time, _: time < 8, advance, (0, tf.zeros(16)), parallel_iterations=parallel)[1]
        loss = tf.reduce_mean(tf.square(state - 1))
    drift.assign_sub(0.01 * tape.gradient(loss, drift))
    return loss


for _ in range(3):
    print(float(step()))
