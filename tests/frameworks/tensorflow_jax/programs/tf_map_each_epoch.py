"""A map whose one random number starts again with each pass."""

import tensorflow as tf

tf.random.set_seed(1)
generator = tf.random.Generator.from_seed(4)
w = tf.Variable(1.0)


def augment(image):
    gain = generator.uniform(())
    # fault repeated-sample: gain = tf.random.uniform((), seed=2)
    return gain * image, image


data = tf.data.Dataset.from_tensor_slices(tf.random.uniform((24, 4), seed=9)).map(augment).batch(8)
for _ in range(2):
    for faded, image in data:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(w * faded - image))
        w.assign_sub(0.1 * tape.gradient(loss, w))
