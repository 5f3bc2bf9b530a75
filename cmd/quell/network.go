package main

type networkCommands struct{}

type networkGenerators struct{}
