# Adversarial training by projected gradient ascent.
method = dict(type="AdversarialTraining", reach=0.05, steps=5)
