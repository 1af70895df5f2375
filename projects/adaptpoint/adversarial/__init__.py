"""Attacks on classifiers, defences that rebuild a cloud, adversarial training, and their table."""

from .attacks import ATTACKS, AddAttack, DropAttack, KNNAttack, PerturbAttack, PGDAttack
from .defenses import SORAE, DUPNet, IFDefense
from .training import AdversarialTraining
