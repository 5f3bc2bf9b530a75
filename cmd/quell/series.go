package main

type seriesCommands struct{}

type seriesGenerators struct{}
