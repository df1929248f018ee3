"""A filter that learns message by message, and says why it decides as it does."""

import priorly as pr

MESSAGES = [
    ("Win £500 now, call 0900 123", "spam"),
    ("Are we still on for lunch?", "ham"),
    ("Claim your £900 prize, call now", "spam"),
    ("Home late, start lunch without me", "ham"),
]

model = pr.NaiveBayes()
for text, label in MESSAGES:
    model.partial_fit([text], [label])
print(model.explain("Call for your £250 prize"))
