"""d2lib's text classifiers, with their default settings but for the number of epochs."""

import workloads

import d2lib


def training(kind):
    """The whole recipe: the vocabulary, naive Bayes, two epochs, and the held-out tenth."""
    return lambda count: d2lib.train_classifier(
        examples=workloads.generated_examples(count), model=kind, epochs=2, batch_size=32
    )


if __name__ == "__main__":
    workloads.serve(globals())
