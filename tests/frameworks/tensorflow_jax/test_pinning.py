"""`run --pin` on a program that seeds nothing, or seeds from the clock."""

import json

import pytest

# Each entry holds draws that the unpinned program would not repeat.
UNSEEDED = """
import json, time
import jax, keras, tensorflow as tf

def noise():
    return tf.random.normal((4,))

first, second, w = tf.function(noise), tf.function(lambda: noise()), tf.Variable(1.0)
scaled = tf.function(lambda: w * noise())
with tf.GradientTape():
    taped = [scaled(), scaled()]
mapped = tf.data.Dataset.range(3).map(lambda _: noise())
ahead = tf.data.Dataset.range(9).map(lambda _: noise()).prefetch(8)
next(iter(ahead))
shuffled = tf.data.Dataset.range(30).shuffle(30).batch(30)
inner = tf.data.Dataset.range(2).flat_map(lambda _: tf.data.Dataset.range(30).shuffle(30).batch(30))
others = [
    lambda: tf.random.uniform((9,), 0, 1000, tf.int32),
    lambda: tf.random.truncated_normal((4,)),
    lambda: tf.random.shuffle(tf.range(30)),
    lambda: tf.random.categorical(tf.zeros((1, 50)), 9),
    lambda: tf.ensure_shape(tf.random.gamma((3,), [1.0, 2.0]), (3, 2)),
    lambda: tf.ensure_shape(tf.random.poisson((9,), [50.0, 90.0]), (9, 2)),
    lambda: tf.image.sample_distorted_bounding_box((999, 999, 3), [[[0.0, 0.0, 1.0, 1.0]]])[2],
]
drawn = {
    "eager and functions": [noise(), noise(), first(), first(), second(), scaled(), scaled(), *taped],
    "epochs": [*ahead, *ahead, *(one for pair in tf.data.Dataset.zip(mapped, mapped) for one in pair)],
    "shuffles": [*shuffled, *shuffled, *inner],
    "other samplers": [run() for one in others for run in (one, tf.function(one))],
    "generators": [tf.random.Generator.from_non_deterministic_state().normal((4,)) for _ in range(2)],
    "global generator": [tf.random.get_global_generator().normal((4,))],
    "jax": [jax.random.normal(make(int(time.time())), (4,)) for make in (jax.random.key, jax.random.PRNGKey)],
}
tf.random.set_seed(time.time_ns() // 1000)
drawn["set_seed"] = [noise()]
keras.utils.set_random_seed(int(time.time()))
drawn["keras"] = [noise(), keras.random.normal((4,)), keras.initializers.HeNormal()((2, 2))]
module = tf.Module()
module.noise = first
tf.saved_model.save(module, "exported")
assert b"PyFunc" not in open("exported/saved_model.pb", "rb").read()
json.dump({name: [str(one) for one in draws] for name, draws in drawn.items()}, open("drawn.json", "w"))
"""


@pytest.fixture
def pinned_draws(samebits, tmp_path):
    def run(*options):
        (tmp_path / "train.py").write_text(UNSEEDED)
        samebits("run", "--pin", *options, "train.py", status=0)
        return json.loads((tmp_path / "drawn.json").read_text())

    return run


def test_pinned_draws_are_the_same_in_each_run_and_distinct_within_it(pinned_draws):
    drawn = pinned_draws()
    assert drawn == pinned_draws("--record", "results")
    everything = [one for draws in drawn.values() for one in draws]
    assert len(set(everything)) == len(everything), drawn


@pytest.mark.slow
def test_another_seed_changes_every_draw(pinned_draws):
    one, other = pinned_draws("--seed", "1"), pinned_draws("--seed", "2")
    assert not [name for name in one if set(one[name]) & set(other[name])]
