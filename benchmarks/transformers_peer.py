"""Fine-tunes with transformers on PyTorch, and prints its speed: `python THIS BATCHES.json MODE`.

It needs nothing of zoo, so that it can run in an environment of its own.
"""

import json
import sys
import time
from pathlib import Path

import torch
import transformers

job, is_mixed = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2] == "mixed"
tokenizer = transformers.AutoTokenizer.from_pretrained(job["encoder"])
# zoo has no dropout on the attention's weights, and without it PyTorch can fuse the attention.
model = transformers.AutoModelForSequenceClassification.from_pretrained(
    job["encoder"], attn_implementation="sdpa", attention_dropout=0.0
).train()
optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
batches = [
    dict(tokenizer(first, second, padding=True, return_tensors="pt"), labels=torch.tensor(labels))
    for first, second, labels in job["batches"]
]
marks = []
for batch in batches:
    batch.pop("token_type_ids", None)
    with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
        loss = model(**batch).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
    marks.append(time.perf_counter())
samples = sum(len(batch["labels"]) for batch in batches[5:])
print(json.dumps({"samples_per_s": samples / (marks[-1] - marks[4])}))
