package status

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

func checkWakes(s *adminapi.Status) (State, string) {
	const fallback = ". Beyond its budget a Bundle gets a 429, and other kinds pass"
	switch {
	case s.Wakes == nil:
		return OK, "this release of the guard does not defer"
	case s.BudgetAction == config.Reject:
		return OK, "none, since budget.action is reject"
	}
	var problems []string
	if s.Wakes.Limit != "" {
		problems = append(problems, "a limit is reached, so further objects are not deferred: "+s.Wakes.Limit)
	}
	for _, kind := range s.Wakes.Kinds {
		switch {
		case kind.Problem == adminapi.NoCluster:
			// The guard was started with no cluster on purpose, so this is no problem.
			return OK, "none can be sent: " + kind.Problem + fallback
		case kind.Problem != "" && kind.Problem != s.Wakes.Limit:
			problems = append(problems, fmt.Sprintf("cannot wake a %s: %s", kind.Kind, kind.Problem))
		case kind.Failing > 0:
			failure := cmp.Or(kind.Failure, "see the guard's log")
			problems = append(problems,
				fmt.Sprintf("cannot wake %s: %s", printers.Count(kind.Failing, kind.Kind), failure))
		}
	}
	switch {
	case len(problems) > 0:
		return Problem, strings.Join(problems, "; ") + fallback
	case s.Wakes.CheckpointProblem != "":
		return Problem, "what is behind is not recorded, and would stay so after a crash: " + s.Wakes.CheckpointProblem
	}
	detail := fmt.Sprintf("%d sent and %d failed", s.Wakes.Wakes, s.Wakes.Failures)
	if s.Wakes.WakeBytes > 0 {
		detail += ", storing " + printers.Bytes(s.Wakes.WakeBytes)
	}
	if s.Wakes.CheckpointBytes > 0 {
		detail += "; the guard's list of what is behind has taken " + printers.Bytes(s.Wakes.CheckpointBytes)
	}
	return OK, detail
}

func checkBehind(s *adminapi.Status) (State, string) {
	if s.Wakes == nil || len(s.Wakes.Oldest) == 0 {
		return OK, "nothing"
	}
	var behind int
	for _, kind := range s.Wakes.Kinds {
		behind += kind.Behind
	}
	var oldest []string
	for _, object := range s.Wakes.Oldest[:min(3, len(s.Wakes.Oldest))] {
		oldest = append(oldest, object.Object+" for "+printers.Duration(s.Now.Sub(object.Since)))
	}
	if behind > len(oldest) {
		oldest = append(oldest, fmt.Sprintf("%d more", behind-len(oldest)))
	}
	if s.Now.Sub(s.Wakes.Oldest[0].Since) > s.MaxDelay.Duration {
		return Problem, printers.List(oldest) + ", which is longer than budget.maxDelay"
	}
	return OK, printers.List(oldest) + "; each is stored within " + printers.Duration(s.MaxDelay.Duration)
}
