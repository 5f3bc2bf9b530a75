package main

type tableCommands struct{}
