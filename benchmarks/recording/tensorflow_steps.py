"""Trains an MLP with dropout in a tf.function, on batches from tf.data with noise."""

import keras
import tensorflow as tf
from turns import serve


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)
    blocks = [layer for _ in range(4) for layer in (keras.layers.Dense(512, "relu"), keras.layers.Dropout(0.1))]
    model = keras.Sequential([keras.Input((8, 128)), *blocks, keras.layers.Dense(1)])
    optimizer = keras.optimizers.Adam(1e-4)
    data = tf.data.Dataset.from_tensor_slices(tf.random.normal((512, 8, 128))).repeat().batch(64)
    batches = iter(data.map(lambda x: x + tf.random.normal(tf.shape(x), stddev=0.1)))

    def train(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - x[..., :1]))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step = tf.function(train)
    serve(lambda: float(step(next(batches))), 3)


if __name__ == "__main__":
    main()
