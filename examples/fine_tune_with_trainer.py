"""Fine-tunes a pretrained text model with transformers' Trainer on the OpenCL device, and resumes from a checkpoint.

Needs the `examples` extra. The first run downloads the weights (90 MB) from Hugging Face.
"""

import itertools
import random
import tempfile

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

import torch_bridge  # noqa: F401  (registers the device "ocl")

MODEL, STEPS = "sentence-transformers/all-MiniLM-L6-v2", 16
THINGS = ["The film", "This book", "Our hotel", "The soup", "Her talk", "That concert", "The service", "My trip"]
VERDICTS = [["awful", "dull", "a waste of time", "disappointing"], ["superb", "a delight", "worth it", "excellent"]]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
reviews = [
    {**tokenizer(f"{thing} was {verdict}."), "label": label}
    for thing, (label, verdicts) in itertools.product(THINGS, enumerate(VERDICTS))
    for verdict in verdicts
]
random.Random(0).shuffle(reviews)


def fine_tune(folder: str, checkpoint: str | None = None) -> Trainer:
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    arguments = TrainingArguments(folder, max_steps=STEPS, save_steps=STEPS // 2, learning_rate=2e-4, logging_steps=4)
    trainer = Trainer(model, arguments, train_dataset=reviews[16:], processing_class=tokenizer)
    trainer.train(resume_from_checkpoint=checkpoint)
    return trainer


torch.use_deterministic_algorithms(True)
with tempfile.TemporaryDirectory() as folder:
    whole = fine_tune(folder)
    resumed = fine_tune(folder, f"{folder}/checkpoint-{STEPS // 2}")
    logits, labels, _ = resumed.predict(reviews[:16])

pairs = zip(whole.model.parameters(), resumed.model.parameters(), strict=True)
print(f"trained on {resumed.model.device}")
print(f"accuracy on {len(labels)} held-out reviews: {(logits.argmax(1) == labels).mean():.0%}")
print(f"the resumed run has the same weights: {all(torch.equal(*pair) for pair in pairs)}")
