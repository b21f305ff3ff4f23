package org.mslite;

import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** Marks a field that keeps memory for C, so that an optimizer does not remove it as unread. */
@Target(ElementType.FIELD)
@interface KeepsAlive {}
