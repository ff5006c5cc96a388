"""One seed serves all validation batches, and each step's seed also makes a draw that nothing uses."""

import tensorflow as tf

inputs = tf.reshape(tf.linspace(-1.0, 1.0, 24), (2, 4, 3))
w = tf.Variable(tf.ones((3, 1)))


def loss_of(x, seed):
    return tf.reduce_mean(tf.square((x + tf.random.stateless_normal(x.shape, seed)) @ w))  # here


@tf.function
def step(seed):
    tf.random.stateless_uniform((4, 3), seed)
    with tf.GradientTape() as tape:
        loss = loss_of(inputs[0], seed)
    w.assign_sub(0.1 * tape.gradient(loss, w))


for index in range(3):
    # fault repeated-sample: index = 0
    step(tf.constant((0, index)))
    print(float(sum(loss_of(x, (9, 9)) for x in inputs)))
