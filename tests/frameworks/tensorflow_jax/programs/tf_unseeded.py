"""Eager code, whose global generator tf.random.set_seed does not reach."""

import tensorflow as tf

tf.random.set_seed(1)
generator = tf.random.Generator.from_seed(1)
# fault unseeded-rng: generator = tf.random.get_global_generator()
w = tf.Variable(tf.ones((4, 1)))
for _ in range(3):
    x = generator.normal((16, 4))  # here
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.nn.dropout(x, 0.1) @ w))
    w.assign_sub(0.1 * tape.gradient(loss, w))
