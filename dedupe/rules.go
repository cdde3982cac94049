package dedupe

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Rule says what a difference in one field means. It covers everything below the field that no other rule
// names; a Noise rule covers all of it.
type Rule struct {
	// Path names the field as Result.Paths does, with [] for the entries of a list: status.conditions[].message. A key
	// that holds dots is written out as it is: metadata.labels.app.kubernetes.io/version.
	Path string
	// Class is Noise, Detail, Progress, Relabel or Change. For a list, it is the class of adding or removing an entry.
	// Adding or removing a Relabel field is a Change.
	Class Class

	// OnlyPositive limits Class to a move from one positive number to another. Any other difference is a Change.
	OnlyPositive bool
	// Unordered makes the order of a list noise.
	Unordered bool
	// Key names the fields that identify an entry of a list. Without it, entries are matched by position, or in an
	// unordered list by content.
	Key []string
	// SampleSize marks a list with a Key as a random sample, cut off at this length. When both lists are full, other
	// entries in one than in the other are a Resample.
	SampleSize int
	// Render returns the text by which a message quotes an entry of a sample, given the entry's JSON.
	Render func(entry []byte) string

	// QuotesSamplesIn marks a text field of a list entry as a message, with parts joined by "; ", in the entry that has
	// this key. A difference that lies only in which entries of a resampled list it quotes is a Resample too.
	QuotesSamplesIn string
}

// Rules is a compiled set of rules. It is safe for concurrent use.
type Rules struct {
	root   *node
	opaque func(field []byte) bool
	// hashed leads from the hash of a stored status's text to that of its meaning. All writes that are absorbed or held
	// back meet the same stored status.
	hashed *lru.Cache[uint64, uint64]
}

// node is one step of the rules' paths. A nil node is a field that no rule reaches.
type node struct {
	// Rule.Class is Identical where a path only passes through.
	Rule
	ignored  bool
	inStatus bool
	children map[string]*node
}

// itemsKey stands for the entries of a list among a node's children.
const itemsKey = "[]"

var pathSyntax = regexp.MustCompile(`^[\w/-]+(\[\])*(\.[\w/-]+(\[\])*)*$`)

// NewRules compiles rules, of which the last for a path counts. No reported path goes below a field whose name is in
// opaque, anywhere in the object, for where the keys are as private as the values.
func NewRules(rules []Rule, opaque ...string) (*Rules, error) {
	return NewRulesFunc(rules, func(field []byte) bool {
		return slices.ContainsFunc(opaque, func(name string) bool { return name == string(field) })
	})
}

// NewRulesFunc is NewRules with a function that says which fields are opaque. It must not keep the name that it is
// given.
func NewRulesFunc(rules []Rule, opaque func(field []byte) bool) (*Rules, error) {
	compiled := &Rules{root: &node{}, opaque: opaque}
	compiled.hashed, _ = lru.New[uint64, uint64](512) // It fails only for a size below one.
	for _, key := range bookkeeping {
		compiled.root.grow(metadataKey, false).grow(key, false).ignored = true
	}
	compiled.root.grow(statusKey, true)

	for _, rule := range rules {
		if !pathSyntax.MatchString(rule.Path) || slices.Contains(sections[:], rule.Path) {
			return nil, fmt.Errorf("%q is not the path of a field, "+
				"such as status.conditions[].message or metadata.annotations.example.com/seen", rule.Path)
		}
		if rule.Class == Identical || rule.Class == Resample || rule.Class > Relabel {
			return nil, fmt.Errorf("%s: a rule's class is noise, detail, progress, relabel or change, not %s",
				rule.Path, rule.Class)
		}
		at := compiled.root
		for step := range strings.SplitSeq(strings.ReplaceAll(rule.Path, itemsKey, "."+itemsKey), ".") {
			at = at.grow(step, at.inStatus)
		}
		at.Rule = rule
	}
	return compiled, nil
}

func (n *node) grow(step string, inStatus bool) *node {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	if n.children[step] == nil {
		n.children[step] = &node{inStatus: inStatus}
	}
	return n.children[step]
}

// place is a position in an object, with what the rules say about it.
type place struct {
	node  *node
	class Class
	depth int
}

// maxDepth is how far the comparison looks into an object. Below it, any difference in the text counts, which keeps the
// work linear in the size.
const maxDepth = 32

func (r *Rules) top() place {
	return place{node: r.root, class: Change}
}

func (p place) field(key []byte) place {
	if string(key) == itemsKey {
		return place{class: p.class, depth: p.depth + 1}
	}
	return p.below(key)
}

func (p place) item() place {
	return p.below([]byte(itemsKey))
}

func (p place) below(step []byte) place {
	next := place{class: p.class, depth: p.depth + 1}
	if p.node == nil || p.class == Noise {
		return next
	}
	next.node = p.node.child(step)
	if next.node != nil && next.node.Class != Identical {
		next.class = next.node.Class
	}
	return next
}

// child follows a key, which takes one step for each of its parts if it holds dots.
func (n *node) child(key []byte) *node {
	first, rest, dotted := bytes.Cut(key, []byte("."))
	next := n.children[string(first)]
	if next == nil || !dotted {
		return next
	}
	return next.child(rest)
}

func (p place) ignored() bool {
	return p.node != nil && p.node.ignored
}

// named reports whether a rule speaks of this place. Only there is it known that empty means the same as absent.
func (p place) named() bool {
	return p.class != Change || p.node != nil && p.node.inStatus
}

var noRule Rule

func (p place) rule() *Rule {
	if p.node == nil {
		return &noRule
	}
	return &p.node.Rule
}
