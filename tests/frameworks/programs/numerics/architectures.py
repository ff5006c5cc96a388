"""Trains small models of many kinds a little. Prints for each a digest, and whether rows ignore their batch."""

import hashlib
import sys

import torch
from torch import nn
from torch.nn import functional as F


def digest(tensors):
    parts = (tensor.detach().double().numpy().tobytes() for tensor in tensors)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def train(model, inputs, loss_of, optimizer=torch.optim.AdamW, predict=None, **options):
    updater = optimizer(model.parameters(), **options)
    for _ in range(3):
        updater.zero_grad()
        loss_of(model, inputs).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        updater.step()
    model.eval()
    predict = predict or model
    with torch.inference_mode():
        whole = predict(inputs)
        invariant = all(torch.equal(predict(inputs[start:stop]), whole[start:stop]) for start, stop in ((0, 1), (2, 5)))
    assert whole.isfinite().all()
    return digest([*model.state_dict().values(), whole]), invariant


def classify(model, inputs):
    return F.cross_entropy(model(inputs), torch.arange(len(inputs)) % 3, label_smoothing=0.1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 12, padding_idx=0, max_norm=3.0)
        self.lstm = nn.LSTM(12, 10, 2, batch_first=True, dropout=0.1, bidirectional=True)
        self.gru, self.rnn = nn.GRU(20, 9, batch_first=True), nn.RNN(9, 7, batch_first=True)
        nn.init.orthogonal_(self.gru.weight_hh_l0)

    def forward(self, tokens):
        lengths = (tokens[:, 0] % 4 + 6).tolist()
        packed = nn.utils.rnn.pack_padded_sequence(self.embedding(tokens), lengths, True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.rnn(self.gru(self.lstm(packed)[0])[0])[0], True, total_length=9)[0]


def recurrent():
    def loss(model, tokens):
        return F.ctc_loss(model(tokens).log_softmax(-1).transpose(0, 1), tokens[:, :3] % 6 + 1, [9] * 6, [3] * 6)

    return train(Recurrent(), torch.randint(20, (6, 9)), loss, torch.optim.RMSprop, momentum=0.9, centered=True)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.Mish())
        self.down = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(8, 8, 3, padding=2, dilation=2), nn.InstanceNorm2d(8))
        self.up = nn.Sequential(nn.PReLU(), nn.Dropout2d(0.1), nn.ConvTranspose2d(8, 4, 2, 2), nn.Hardswish())
        self.last = nn.Conv2d(28, 1, 1)

    def forward(self, x):
        skip = self.first(x)
        low = self.down(skip)
        grown = [F.interpolate(low, scale_factor=2, mode=mode) for mode in ("bilinear", "nearest")]
        return self.last(torch.cat([skip, self.up(low), *grown], 1))


def unet():
    def loss(model, x):
        scores, mask = model(x), (x[:, :1] > 0).float()
        dice = 1 - 2 * (scores.sigmoid() * mask).sum() / (scores.sigmoid() + mask).sum()
        return F.binary_cross_entropy_with_logits(scores, mask) + dice

    return train(UNet(), torch.randn(6, 3, 12, 12), loss, torch.optim.Adam, amsgrad=True)


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, 24, 4, 4), nn.Parameter(torch.randn(9, 24) * 0.02)
        layer = nn.TransformerEncoderLayer(24, 2, 40, activation="gelu", batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Sequential(nn.RMSNorm(24), nn.Linear(24, 3))

    def forward(self, x):
        return self.head(self.encoder(self.patches(x).flatten(2).mT + self.positions).mean(1))


def vit():
    return train(VisionTransformer(), torch.randn(6, 3, 12, 12), classify, fused=True)


def autocast():
    def loss(model, x):
        with torch.autocast("cpu", torch.bfloat16):
            return classify(model, x)

    model = VisionTransformer()
    return train(model, torch.randn(6, 3, 12, 12), loss, predict=torch.autocast("cpu", torch.bfloat16)(model.forward))


def vae():
    model = nn.ModuleList([nn.Sequential(nn.Linear(30, 17), nn.ELU(), nn.Linear(17, 8)), nn.Linear(4, 30)]).double()

    def loss(model, x):
        mean, spread = model[0](x).chunk(2, 1)
        posterior = torch.distributions.Normal(mean, F.softplus(spread))
        divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 1.0))
        return F.binary_cross_entropy(model[1](posterior.rsample()).sigmoid(), x) + divergence.mean()

    return train(model, torch.rand(6, 30, dtype=torch.float64), loss, torch.optim.NAdam, model[0])


def gan():
    """With a gradient penalty, which differentiates the backward pass."""
    maker = nn.Sequential(
        nn.ConvTranspose2d(5, 6, 4), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 4, 1), nn.PixelShuffle(2)
    )
    layers = nn.utils.spectral_norm(nn.Conv2d(1, 4, 3, 2)), nn.LeakyReLU(0.2), nn.Flatten(), nn.LayerNorm(36), nn.Tanh()
    critic = nn.Sequential(*layers, nn.utils.parametrizations.weight_norm(nn.Linear(36, 1)))

    def loss(_, real):
        fake = maker(torch.randn(6, 5, 1, 1)).tanh()
        between = torch.lerp(real, fake, torch.rand(6, 1, 1, 1))
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        return (critic(fake) - critic(real)).mean() + (slope.flatten(1).norm(dim=1) - 1).square().mean()

    return train(nn.ModuleList([maker, critic]), torch.randn(6, 1, 8, 8), loss, torch.optim.RAdam, critic)


def policy():
    def loss(model, x):
        scores = model(x)
        actions = torch.distributions.Categorical(logits=scores)
        advantages = torch.randn(6).cumsum(0)
        advantages = (advantages - advantages.mean()) / advantages.std()
        surrogate = actions.log_prob(actions.sample()).exp().clamp(0.1, 0.9) * advantages
        return F.huber_loss(scores[:, 0], advantages) - surrogate.mean() - 0.01 * actions.entropy().mean()

    model = nn.Sequential(nn.Linear(7, 33), nn.SELU(), nn.AlphaDropout(0.1), nn.Linear(33, 8), nn.GLU())
    return train(model, torch.randn(6, 7), loss, torch.optim.SGD, lr=0.1, momentum=0.9, nesterov=True)


def graph():
    """Message passing, with neighbours gathered and summed by index."""
    edges, bags = torch.randint(40, (2, 4000)), nn.EmbeddingBag(50, 16)
    mix = nn.Linear(16, 16)

    def loss(_, words):
        nodes = mix(bags(words))
        summed = torch.zeros_like(nodes).index_add(0, edges[1], nodes[edges[0]])
        largest = nodes.scatter_reduce(0, edges[1, :, None].expand(-1, 16), nodes[edges[0]], "amax")
        return F.triplet_margin_loss(summed, F.normalize(largest), nodes) + torch.cdist(nodes, largest).mean()

    return train(nn.ModuleList([bags, mix]), torch.randint(50, (40, 5)), loss, torch.optim.Adagrad, bags)


def warp():
    """A spatial transformer."""
    locate = nn.Sequential(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(18, 6), nn.Unflatten(1, (2, 3)))

    def warped(x):
        grid = F.affine_grid(locate(x), list(x.shape), align_corners=False)
        return F.interpolate(F.grid_sample(x, grid, align_corners=False), 5, mode="bicubic", antialias=True)

    def loss(_, x):
        return F.smooth_l1_loss(warped(x), x[..., ::2, ::2])

    return train(locate, torch.randn(6, 2, 10, 10), loss, torch.optim.Adadelta, warped)


def language_model(kind, task, **sizes):
    import transformers

    config = transformers.AutoConfig.for_model(
        kind, vocab_size=60, pad_token_id=0, bos_token_id=1, eos_token_id=2, **sizes
    )
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config)

    def predict(tokens):
        return model(input_ids=tokens, labels=tokens).logits

    tokens = torch.randint(3, 60, (6, 11))
    bits, invariant = train(
        model, tokens, lambda model, tokens: model(input_ids=tokens, labels=tokens).loss, predict=predict
    )
    if task == "CausalLM":
        with torch.no_grad():
            cache = model(tokens[:, :7], use_cache=True).past_key_values
            invariant &= torch.equal(model(tokens[:, 7:8], cache=cache).logits[:, 0], predict(tokens)[:, 7])
            sampled = model.generate(tokens[:, :3], do_sample=True, top_p=0.9, temperature=0.8, max_new_tokens=4)
        bits += digest([sampled])[:4]
    elif task == "MaskedLM":
        padded = F.pad(tokens, (0, 6))
        with torch.no_grad():
            invariant &= torch.equal(model(padded, attention_mask=padded > 0).logits[:, :11], predict(tokens))
    return bits, invariant


SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


def llama():
    return language_model("llama", "CausalLM", num_key_value_heads=2, **SIZES)


def gpt2():
    return language_model("gpt2", "CausalLM", n_embd=32, n_layer=2, n_head=4)


def bert():
    return language_model("bert", "MaskedLM", **SIZES)


def t5():
    return language_model(
        "t5", "Seq2SeqLM", d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, decoder_start_token_id=0
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        bits, invariant = globals()[name]()
        print(name, bits, "invariant" if invariant else "varies", flush=True)
