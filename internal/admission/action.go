package admission

import "strings"

// Action is what the policy calls for.
type Action string

// The actions.
const (
	// Pass lets the write through as it was sent.
	Pass Action = "pass"
	// Absorb answers with success and stores nothing, since the write has nothing to say.
	Absorb Action = "absorb"
	// Defer answers with success and stores nothing for now. The writer is woken later to say it afresh.
	Defer Action = "defer"
	// Reject refuses the write.
	Reject Action = "reject"
)

// Outcome is an action, and whether it was carried out. In observe and warn mode none is, and the write passes.
type Outcome struct {
	Action Action
	// Enforced means that the guard kept the write out of etcd, so it is never set for Pass.
	Enforced bool
}

// Outcomes returns both outcomes of each action.
func Outcomes(actions ...Action) (outcomes []Outcome) {
	for _, action := range actions {
		outcomes = append(outcomes, Outcome{action, true}, Outcome{action, false})
	}
	return outcomes
}

const notEnforced = "would_"

// String is how every output spells the outcome: pass, reject, would_reject and so on.
func (o Outcome) String() string {
	if o.Enforced || o.Action == Pass {
		return string(o.Action)
	}
	return notEnforced + string(o.Action)
}

// ParseOutcome is the reverse of String. It keeps an action that it does not know, as a later release may write one.
func ParseOutcome(text string) Outcome {
	action, would := strings.CutPrefix(text, notEnforced)
	return Outcome{Action(action), !would && Action(action) != Pass}
}

// MarshalText implements encoding.TextMarshaler.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Outcome) UnmarshalText(text []byte) error {
	*o = ParseOutcome(string(text))
	return nil
}
