package cmd

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// adaptToKubectl returns the command's arguments, and looks at the name that the program was started under. kubectl
// runs a plugin as kubectl-NAME, and asks kubectl_complete-NAME for its completions.
func adaptToKubectl(root *cobra.Command, argv []string) []string {
	args := append([]string{}, argv[1:]...)
	switch program := filepath.Base(argv[0]); {
	case strings.HasPrefix(program, "kubectl_complete-"):
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	case strings.HasPrefix(program, "kubectl-"):
		display := "kubectl " + root.Name()
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: display}
		for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
			cmd.Example = strings.ReplaceAll(cmd.Example, " "+root.Name()+" ", " "+display+" ")
		}
	}
	return args
}
