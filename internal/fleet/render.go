package fleet

import (
	"strings"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// renderModified gives the words by which a Ready message quotes an entry of modifiedStatus.
func renderModified(entry []byte) string {
	verdict := "modified " + text(entry, "patch")
	switch missing := flag(entry, "missing"); {
	case missing && flag(entry, "exist"):
		verdict = "is not owned by us"
	case missing:
		verdict = "missing"
	case flag(entry, "delete"):
		verdict = "extra"
	}
	return subject(entry) + " " + verdict
}

// renderNonReady gives the words by which a Ready message quotes an entry of nonReadyStatus.
func renderNonReady(entry []byte) string {
	summary := rawjson.Get(entry, "summary")
	var verdict string
	switch moving, failed := flag(summary, "transitioning"), flag(summary, "error"); {
	case moving && failed:
		verdict = "[progressing,error]"
	case moving:
		verdict = "[progressing]"
	case failed:
		verdict = "error]" // Fleet prints no opening bracket here.
	default:
		return subject(entry) + " " + text(summary, "state")
	}
	separator := " "
	for _, line := range rawjson.All(rawjson.Get(summary, "message")) {
		verdict += separator + rawjson.String(line)
		separator = ", "
	}
	return subject(entry) + " " + verdict
}

// subject reads "deployment.apps shop/web", or for the core group "configmap.v1 shop/settings".
func subject(entry []byte) string {
	kind := strings.ToLower(text(entry, "kind"))
	if apiVersion := text(entry, "apiVersion"); apiVersion != "" {
		group, _, _ := strings.Cut(apiVersion, "/")
		kind += "." + group
	}
	return kind + " " + qualified(text(entry, "namespace"), text(entry, "name"))
}

func text(object []byte, key string) string {
	return rawjson.String(rawjson.Get(object, key))
}

func flag(object []byte, key string) bool {
	return string(rawjson.Get(object, key)) == "true"
}
