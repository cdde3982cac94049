package config

// file is a config as it is written. Every value is text, so that an error can quote it, and an empty text means that
// the key is not set. To add a key, add it here, read it in validate.go, and add it to the chart's values.schema.json.
type file struct {
	Mode string      `json:"mode"`
	Noop noopSection `json:"noop"`
	Size struct {
		sizeSection
		EtcdLimit  string           `json:"etcdLimit"`
		Exceptions []exceptionEntry `json:"exceptions"`
	} `json:"size"`
	Budget      budgetSection `json:"budget"`
	TotalBudget ByteBudget    `json:"totalBudget"`
	Etcd        struct {
		Quota string `json:"quota"`
	} `json:"etcd"`
	Noise struct {
		Bundle           []string `json:"bundle"`
		BundleDeployment []string `json:"bundleDeployment"`
	} `json:"noise"`
	Exempt     exemptSection              `json:"exempt"`
	Namespaces map[string]settingsSection `json:"namespaces"`
	Kinds      []Declaration              `json:"kinds"`
}

// settingsSection has the keys that stand at the top, and that a namespace may have of its own.
type settingsSection struct {
	Mode   string        `json:"mode"`
	Noop   noopSection   `json:"noop"`
	Size   sizeSection   `json:"size"`
	Budget budgetSection `json:"budget"`
}

func (f *file) topSettings() settingsSection {
	return settingsSection{Mode: f.Mode, Noop: f.Noop, Size: f.Size.sizeSection, Budget: f.Budget}
}

type noopSection struct {
	Action  string `json:"action"`
	Commits string `json:"commits"`
}

type sizeSection struct {
	Limit string `json:"limit"`
	Warn  string `json:"warn"`
}

// ByteBudget is a budget as it is written: Bytes at once, and BytesPerSecond more each second.
type ByteBudget struct {
	Bytes          string `json:"bytes,omitempty" yaml:"bytes,omitempty"`
	BytesPerSecond string `json:"bytesPerSecond,omitempty" yaml:"bytesPerSecond,omitempty"`
}

type budgetSection struct {
	ByteBudget
	Action      string `json:"action"`
	Flaps       string `json:"flaps"`
	MaxDelay    string `json:"maxDelay"`
	MaxRefusals string `json:"maxRefusals"`
	Samples     string `json:"samples"`
	SampleEvery string `json:"sampleEvery"`
}

type exemptSection struct {
	Users      []string `json:"users"`
	Groups     []string `json:"groups"`
	Namespaces []string `json:"namespaces"`
	Selectors  []string `json:"selectors"`
}

type exceptionEntry struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Selector  string `json:"selector"`
	Limit     string `json:"limit"`
	Until     string `json:"until"`
	Reason    string `json:"reason"`
}
