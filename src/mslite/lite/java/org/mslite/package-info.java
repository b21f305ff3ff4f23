/**
 * Runs converted models: open a {@link org.mslite.Model}, and run it with an {@link
 * org.mslite.Interpreter}. The sources keep to Java 8, and to the classes of Android 7 (API 24).
 */
package org.mslite;
