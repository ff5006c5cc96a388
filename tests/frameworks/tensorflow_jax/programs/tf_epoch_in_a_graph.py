"""A graph that builds its layers and walks its dataset itself."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(1)
images = np.random.default_rng(0).random((24, 4, 4, 1), dtype="float32")
first = keras.initializers.GlorotUniform(seed=1)
second = keras.initializers.GlorotUniform(seed=2)
# fault seed-reuse: second = first
hidden = keras.layers.Dense(8, kernel_initializer=first)
output = keras.layers.Dense(1, kernel_initializer=second)  # here


class Gate(keras.Model):
    """Keras builds it by a symbolic call, whose initializers never run."""

    def __init__(self):
        super().__init__()
        self.scale = keras.layers.Dense(1)

    def call(self, x):
        return x * self.scale(x)


gate, optimizer = Gate(), keras.optimizers.SGD()
data = tf.data.Dataset.from_tensor_slices((images, images.round())).shuffle(24)
# fault repeated-sample: data = data.cache()
data = data.batch(8)


def predict(image):
    return gate(output(tf.sin(hidden(image))))


@tf.function
def train_epoch():
    loss = tf.reduce_mean(predict(images[:1]))
    weights = hidden.weights + output.weights + gate.weights
    if not optimizer.built:
        optimizer.build(weights)
    for image, mask in data:  # here
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(predict(image) - mask))
        optimizer.apply(tape.gradient(loss, weights), weights)
    return loss


for _ in range(3):
    print(float(train_epoch()))
