"""Scores texts with distilgpt2 in one batch that is padded on the left, and continues them with its cache."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXTS = ["The cat sat on the mat.", "Rain is expected in the north later this week, with strong winds.", "Good morning"]

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
ids, mask = batch["input_ids"], batch["attention_mask"]
padding = {"attention_mask": mask, "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)}
# fault batch-dependence: padding = {}
with torch.no_grad():
    logits = model(ids, **padding).logits  # here
    tokens = logits[:, :-1].log_softmax(-1).gather(-1, ids[:, 1:, None]).squeeze(-1)
    print((tokens * mask[:, :-1] * mask[:, 1:]).sum(1).tolist())
print(model.generate(**batch, max_new_tokens=3, do_sample=False, pad_token_id=tokenizer.pad_token_id).tolist())
