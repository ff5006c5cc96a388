"""A Hugging Face Trainer on a tiny BERT, with evaluation and checkpoints."""

import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

torch.set_num_threads(1)
set_seed(3)
rng = np.random.default_rng(3)
# fault unseeded-rng: rng = np.random.default_rng()
tokens = rng.integers(5, 100, (40, 12))
samples = [{"input_ids": row.tolist(), "attention_mask": [1] * 12, "label": int(row[0] % 2)} for row in tokens]
config = BertConfig(vocab_size=100, hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32)
arguments = TrainingArguments(
    output_dir="out",
    num_train_epochs=2,
    per_device_train_batch_size=8,
    gradient_accumulation_steps=2,
    eval_strategy="epoch",
    save_strategy="epoch",
    report_to=[],
    use_cpu=True,
    seed=3,
)
model = BertForSequenceClassification(config)
Trainer(model, arguments, train_dataset=samples[:32], eval_dataset=samples[32:]).train()
