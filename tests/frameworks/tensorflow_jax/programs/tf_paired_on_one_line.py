"""One line flips an image and its mask alike."""

import tensorflow as tf

w = tf.Variable(1.0)


def flip(index, image):
    # fault repeated-sample: index %= 4
    return [tf.image.stateless_random_flip_up_down(one, (index, 1)) for one in (image, tf.round(image))]  # here


data = tf.data.Dataset.from_tensor_slices(tf.random.stateless_uniform((24, 4, 4, 1), (0, 0))).enumerate().map(flip)
for image, mask in data.batch(4):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(w * image - mask))
    w.assign_sub(0.1 * tape.gradient(loss, w))
