package rawjson

// EqualButDigits reports whether two texts differ in nothing but runs of digits and dots, as two times or counts do.
func EqualButDigits(a, b []byte) bool {
	for {
		same := CommonPrefix(a, b)
		a, b = skipDigits(a[same:]), skipDigits(b[same:])
		if len(a) == 0 || len(b) == 0 || a[0] != b[0] {
			return len(a)+len(b) == 0
		}
	}
}

func skipDigits(text []byte) []byte {
	for len(text) > 0 && ('0' <= text[0] && text[0] <= '9' || text[0] == '.') {
		text = text[1:]
	}
	return text
}
