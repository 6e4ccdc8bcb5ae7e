package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

const (
	defaultParallel = 32
	maxParallel     = 256
)

// eachFlags are those of the commands that work on many machines.
var eachFlags = []string{"all", "online", "parallel", "fail-fast", "timeout"}

func addEachFlags(cmd *cobra.Command, request *each.Request) {
	addAllFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&request.Online, "online", false, "leave out machines that are stopped or offline")
	flags.IntVar(&request.Parallel, "parallel", defaultParallel, "the most machines to work on at once")
	flags.BoolVar(&request.FailFast, "fail-fast", false, "start on no more machines after a failure")
	flags.DurationVar(&request.Timeout, "timeout", 0, "give up on a machine after this `duration`")
}

// completeEach checks those flags, and fills in the rest of the request.
func completeEach(cmd *cobra.Command, request *each.Request, targets ...string) error {
	switch {
	case request.Parallel < 1 || request.Parallel > maxParallel:
		return usage.Error(cmd, fmt.Errorf("--parallel must be from 1 to %d", maxParallel))
	case request.Timeout <= 0 && cmd.Flags().Changed("timeout"):
		return usage.Error(cmd, errors.New("--timeout must be positive"))
	}
	request.Out, request.Sources, request.Targets = outputOf(cmd), sourcesOf(cmd), targets
	request.All, _ = cmd.Flags().GetBool("all")
	request.HasPort = request.HasPort || cmd.Flags().Changed("port")
	return nil
}
