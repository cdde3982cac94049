package config

import (
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// The chart checks the same values in values.schema.json and templates/configmap.yaml. A test keeps the two in step.

// likelyWithoutUnit is the size below which a bare number is more likely KiB or MiB than bytes.
const likelyWithoutUnit = 4096

var (
	// quantitySyntax keeps a long exponent from Kubernetes' parser, which would compute it digit by digit.
	quantitySyntax = regexp.MustCompile(`^\+?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})([eE][+-]?[0-9]{1,` +
		`2}|[kMGT]|[KMGT]i)?$`)
	// misspeltUnit matches 1.4MB, 768 KiB, 2mi and the like.
	misspeltUnit = regexp.MustCompile(`(?i)^([0-9.]{1,20}) ?([kmg])i?b?$`)
)

func setChoice[T ~string](into *T, text string, choices ...T) error {
	if !slices.Contains(choices, T(text)) {
		return fmt.Errorf("%q is not one of %v", text, choices)
	}
	*into = T(text)
	return nil
}

// setBytes has a ceiling that keeps the time to earn a whole budget, at one byte a second, within a time.Duration.
func setBytes(into *int64, text string) error {
	return setQuantity(into, text, 1, 4<<30, "1 byte and 4Gi")
}

// setQuota takes an empty text for a quota that is not known, as the chart's values have it.
func setQuota(into *Quota, text string) error {
	switch text {
	case "":
		return nil
	case "none":
		*into = NoQuota
		return nil
	}
	return setQuantity((*int64)(into), text, 1<<20, 1<<40, "1Mi and 1Ti")
}

func setQuantity(into *int64, text string, least, most float64, bounds string) error {
	if !quantitySyntax.MatchString(text) {
		return notAQuantity(text)
	}
	quantity, err := resource.ParseQuantity(text)
	switch size := quantity.AsApproximateFloat64(); {
	case err != nil:
		return notAQuantity(text)
	case size < least || size > most:
		return fmt.Errorf("%q is not between %s", text, bounds)
	case isBare(text) && size != math.Trunc(size):
		return fmt.Errorf("%q is a fraction of bytes; add a unit, such as Mi", text)
	}
	*into = quantity.Value()
	return nil
}

func isBare(quantity string) bool { return strings.Trim(quantity, "+0123456789.") == "" }

func notAQuantity(text string) error {
	parts := misspeltUnit.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("%.40q is not a quantity such as 768Ki or 1.25Mi", text)
	}
	number, unit := parts[1], strings.ToUpper(parts[2])
	return fmt.Errorf("%q is not a quantity of bytes; write %s%s or %s%si", text, number,
		strings.Replace(unit, "K", "k", 1), number, unit)
}

// setLimit is setBytes for a size above which objects are refused.
func setLimit(into *int64, text string) error {
	if err := setBytes(into, text); err != nil {
		return err
	}
	if isBare(text) && *into < likelyWithoutUnit {
		return fmt.Errorf("%q is in bytes, which would refuse everything; add a unit, such as Ki or Mi", text)
	}
	return nil
}

func setName(into *string, text string) error {
	if len(text) > validation.DNS1123SubdomainMaxLength {
		return errors.New("is longer than any name in Kubernetes")
	}
	*into = text
	return nil
}

func setCount(into *int, text string, most int) error {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > most {
		return fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	}
	*into = count
	return nil
}

func setPeriod(into *time.Duration, text string) error {
	period, err := printers.ParseDuration(text)
	if err != nil || period <= 0 || period > 7*24*time.Hour {
		return fmt.Errorf("%q is not a duration of up to a week, such as 30s, 1m or 1d", text)
	}
	*into = period
	return nil
}

func addPattern(into *[]string, text string) error {
	*into = append(*into, text)
	return checkPattern(text)
}

func checkPattern(text string) error {
	if _, err := path.Match(text, ""); err != nil || text == "" {
		return fmt.Errorf("%q is not a name, or a pattern such as team-*", text)
	}
	return nil
}

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector such as team=shop,tier!=test", text)
	}
	if selector.Empty() {
		return nil, errors.New("an empty selector would exempt everything; use mode: observe for that")
	}
	return selector, nil
}
