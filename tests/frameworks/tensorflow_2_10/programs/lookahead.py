import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

tf.keras.utils.set_random_seed(0)
frames = np.random.rand(4, 40, 5).astype("float32")
onsets = (frames[..., :1] > 0.5).astype("float32")
layers = tf.keras.layers
model = tf.keras.Sequential(
    [
        layers.Conv1D(20, 5, padding="same", dilation_rate=2, activation="elu", input_shape=(None, 5)),
        layers.SpatialDropout1D(0.1),
        layers.Dense(1, activation="sigmoid"),
    ]
)
optimizer = tfa.optimizers.Lookahead(tfa.optimizers.RectifiedAdam(2e-3, clipnorm=0.5), sync_period=6)
model.compile(optimizer, "binary_crossentropy")
model.fit(frames, onsets, batch_size=1, epochs=4, verbose=2)
