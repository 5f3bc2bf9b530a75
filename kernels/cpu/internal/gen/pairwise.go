package main

func (t *target) pairwise() {}
