"""Tests of the Nnapi back end and of our libneuralnetworks.so."""
