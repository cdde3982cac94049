package manifest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/internal/input"
)

func yamlBundle(name string) string {
	return "apiVersion: fleet.cattle.io/v1alpha1\nkind: Bundle\nmetadata:\n  name: " + name +
		"\nspec:\n  resources:\n  - content: |\n      apiVersion: v1\n      ---\n      apiVersion: v1\n"
}

func jsonBundle(name string) string {
	return `{"apiVersion":"fleet.cattle.io/v1alpha1","kind":"Bundle","metadata":{"name":"` + name + `"}}`
}

func read(t *testing.T, text string) (string, error) {
	t.Helper()
	objects, err := Read(&input.File{Reader: strings.NewReader(text), Name: "f"})
	var names []string
	for _, object := range objects {
		names = append(names, object.GetKind()+"/"+object.GetName())
	}
	return strings.Join(names, " "), err
}

func TestEveryFormYieldsEveryObject(t *testing.T) {
	a, b := yamlBundle("a"), yamlBundle("b")
	for name, text := range map[string]string{
		"separated":                  "# two\n---\n" + a + "--- # next\n\n---\n" + b + "...\n",
		"as fleet apply prints them": a + b,
		"CRLF":                       strings.ReplaceAll(a+"---\n"+b, "\n", "\r\n"),
		"joined files with marks":    a + "\ufeff" + b,
		"with a directive":           "%YAML 1.2\n---\n" + a + "---\n" + b,
		"a List": "apiVersion: v1\nkind: " +
			"List\nitems:\n- " + jsonBundle("a") + "\n- " + jsonBundle("b") + "\n",
		"a typed list with bare items": `{"apiVersion":"fleet.cattle.io/v1alpha1","kind":"BundleList",` +
			`"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`,
		"a run of JSON": jsonBundle("a") + "\n" + jsonBundle("b"),
		"a JSON array":  "[" + jsonBundle("a") + ",\n\t" + jsonBundle("b") + "]",
	} {
		if got, err := read(t, text); err != nil || got != "Bundle/a Bundle/b" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestErrorsGiveTheLineAndNeverTheText(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{yamlBundle("a") + "---\nkind: x\n  hunter2: y\n",
			"line 13 is not valid YAML (mapping values are not allowed in this context)"},
		{"values:\n  hunter2: 1\n  hunter2: 2\n", "line 3 repeats a key"},
		{"values: *hunter2\n", "the document that starts on line 1 is not valid YAML"},
		{"helm:\n  chart: hunter2\n", "the document that starts on line 1 is not a Kubernetes object"},
		{jsonBundle("a") + "\n{\"hunter2\": }", "line 2 is not valid JSON"},
		{jsonBundle("a") + `{"hunter2": "`, "the JSON that starts on line 1 is cut short"},
	} {
		_, err := read(t, c.text)
		if err == nil || !strings.HasPrefix(err.Error(), "f: "+c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAliasesAreBoundedOverTheWholeFile(t *testing.T) {
	aliased := func(times int) string {
		return "---\n" + yamlBundle("a") + "x: &x " + strings.Repeat("x", 1<<20) + "\nz: [" + strings.Repeat("*x,",
			times) + "]\n"
	}
	nested := yamlBundle("a") + "n0: &n0 []\n"
	for i := range 80 {
		nested += fmt.Sprintf("n%d: &n%[1]d [*n%d, *n%[2]d]\n", i+1, i)
	}
	if _, err := read(t, aliased(9)); err != nil {
		t.Error(err)
	}
	for name, text := range map[string]string{
		"wide": aliased(1000), "spread": aliased(9) + aliased(9), "nested": nested, "circular": "a: &a [*a]",
	} {
		if _, err := read(t, text); !errors.Is(err, ErrAliases) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
