"""Attacks on classifiers, adversarial training, and the attack-by-defence table."""

from .attacks import ATTACKS, AddAttack, DropAttack, KNNAttack, PerturbAttack
from .training import AdversarialTraining
