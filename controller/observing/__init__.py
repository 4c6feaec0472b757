"""Turns API objects into facts. Only this layer tells v1beta1 from v1beta2."""
