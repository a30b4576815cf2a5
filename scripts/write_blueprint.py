"""Write mer/blueprints/cba again: the graphs of the recipe `cba` without their weights, which `mer fit` fills in.

Run it after a change to what CBA or its features compute, or to the names of their tensors.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from mer.data.provenance import Provenance
from mer.inference.keeping import write_blueprint
from mer.inference.weights import Member, save_model
from mer.nn.cba import CBA
from mer.nn.heads.classifier import Classifier
from mer.targets import Ratings

if __name__ == "__main__":
    network = CBA(pretrained=False)
    network.build(Ratings(network.sample_rate, ("valence", "arousal"), ((1, 9), (1, 9))))
    with TemporaryDirectory() as folder:
        save_model(Path(folder), Member(network, Classifier()), Provenance())
        write_blueprint(Path(folder))
