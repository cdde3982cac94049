package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// ErrAliases is wrapped by the error for YAML whose aliases stand for too much.
var ErrAliases = errors.New("its YAML aliases stand for more than the limit")

// Parser parses YAML without expanding its aliases, and refuses it if expanding them would take too much memory.
type Parser struct {
	// MaxAliased is how many bytes all aliases may stand for, over all calls of Parse.
	MaxAliased int64

	aliased int64
	// anchored holds the expanded size of each node that has an anchor.
	anchored map[*yaml.Node]int64
}

// Parse returns the top node of each document.
func (p *Parser) Parse(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	p.anchored = map[*yaml.Node]int64{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		p.measure(&document)
		if p.aliased > p.MaxAliased {
			return nil, fmt.Errorf("%w of %s", ErrAliases, printers.Bytes(p.MaxAliased))
		}
		documents = append(documents, document.Content[0])
	}
}

// measure returns a node's expanded size, and counts what its aliases add.
func (p *Parser) measure(node *yaml.Node) int64 {
	// perNode is about what the smallest decoded value takes.
	const perNode = 16
	tooMuch := p.MaxAliased + 1
	if node.Kind == yaml.AliasNode {
		size, complete := p.anchored[node.Alias]
		if !complete {
			size = tooMuch // The alias lies within its own anchor.
		}
		p.aliased += size
		return size
	}
	size := int64(perNode + len(node.Value))
	for _, child := range node.Content {
		size += p.measure(child)
	}
	if node.Anchor != "" {
		p.anchored[node] = min(size, tooMuch)
	}
	return size
}
