from thriftseg.methods.method import FinetuningMethod


class Supervised(FinetuningMethod):
    """Trains the whole network on the labels alone."""


SETTINGS = Supervised
